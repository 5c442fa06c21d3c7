# The machines in hostfile=FILE, over ssh
name: hosts
