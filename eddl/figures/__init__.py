"""What all figures share. The reproduction report reads its tables the same way."""
