"""TensorRT in a child process, because only a new process recovers from a CUDA error.

`supervisor` and `worker_process` run in the daemon. `worker`, `loading`, `building`, `plans` and `running` run in the
child. `protocol` and `log_pipe` connect the two.
"""
