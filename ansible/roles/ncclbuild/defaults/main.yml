---
# Required:
#   ncclbuild_binary  the binary for the nodes' processor, on the controller (`go tool mage dist` makes it)
#   ncclbuild_lock    the lock file, on the controller
#   ncclbuild_store   the store, as the nodes reach it
#   ncclbuild_python  the environment on the nodes; or else ncclbuild_prefix, a plain prefix
ncclbuild_python: ""
ncclbuild_prefix: ""
# present installs. absent, or original, undoes every install, and changes nothing when it is run again.
# previous undoes the latest install, and so one more on each run. Only present needs the lock and the store.
ncclbuild_state: present
# The minisign public keys whose signatures count: one or a list, each as its text or as a file on the controller.
ncclbuild_trust: []
# Further options, one to an item.
ncclbuild_options: []
