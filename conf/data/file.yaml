# Your own CSV, IDX or CIFAR-10 files: add data.path=FILE, and data.label=COLUMN if needed
name: file
