"""What the plot scripts share. The reproduction report reads its tables the same way."""
