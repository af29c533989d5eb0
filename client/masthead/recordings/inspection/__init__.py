"""What `masthead inspect` does: a survey samples a recording, and checks turn it into a draft rig and findings."""
