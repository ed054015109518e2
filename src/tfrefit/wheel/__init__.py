"""What a wheel's binaries need, and what its build_info claims."""
