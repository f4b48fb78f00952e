---
galaxy_info:
  role_name: ncclbuild
  description: Installs a locked NCCL from a store
  license: Apache-2.0
  min_ansible_version: "2.14"
