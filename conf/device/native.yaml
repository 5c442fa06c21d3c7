# No emulation: each rank runs as fast as its machine allows
name: native
