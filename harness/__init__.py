"""The code behind the scripts in scripts/. It is not part of the wheel."""
