# Your own table, arrays or images: add data.path=FILE, and data.label=COLUMN if needed
name: file
