# One network namespace a node on this machine, with links that tc shapes as `net` says
name: testbed
