"""`masthead inspect`: a survey samples a recording, and checks turn the survey into a draft rig and findings."""
