# Every sweep in this folder
sweeps: "*"
