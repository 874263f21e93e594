"""Reading YAML and JSON files as kubectl does. It imports nothing of ours."""
