"""The operators that both versions run. They import nothing of ours but public names."""
