"""What every stage needs: errors, files, processes, versions and settings."""
