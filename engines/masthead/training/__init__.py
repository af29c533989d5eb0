"""The PyTorch network, its losses, data sets and export. The daemon never imports this."""
