"""What the kernels run: a chain joined to its emissions, and the chains that stand for others."""
