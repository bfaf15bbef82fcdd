"""The public op functions, a module for each family."""
