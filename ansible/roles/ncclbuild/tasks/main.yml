---
# The binary and the lock go to a temporary folder, which is no change to the node, and so happens in check mode too.
- name: Make a temporary folder
  ansible.builtin.tempfile:
    state: directory
  register: ncclbuild_temp
  check_mode: false
  changed_when: false

- name: Bring NCCL to its state
  block:
    - name: Copy the binary and the lock
      ansible.builtin.copy:
        src: "{{ item.src }}"
        dest: "{{ ncclbuild_temp.path }}/{{ item.name }}"
        mode: "0700"
      loop:
        - { src: "{{ ncclbuild_binary }}", name: ncclbuild }
        - { src: "{{ ncclbuild_lock }}", name: lock }
      check_mode: false
      changed_when: false

    - name: Run ncclbuild
      ansible.builtin.command:
        # This module expands $NAME in each argument, once, and before ansible-core 2.16 it cannot be told not to.
        # So each $ is written as a variable whose value is $.
        argv: "{{ ncclbuild_argv | map('replace', '$', '${_NCCLBUILD_DOLLAR}') | list }}"
      environment:
        _NCCLBUILD_DOLLAR: "$"
      vars:
        ncclbuild_argv: "{{ [ncclbuild_temp.path ~ '/ncclbuild'] + ncclbuild_verbs[ncclbuild_state] + ncclbuild_common + ncclbuild_options }}"
        ncclbuild_verbs:
          present: [install, "-lock={{ ncclbuild_temp.path }}/lock", "-store={{ ncclbuild_store }}"]
          absent: [rollback]
        ncclbuild_common:
          - -json
          - "-python={{ ncclbuild_python }}"
          - "-prefix={{ ncclbuild_prefix }}"
          - "-dryrun={{ ncclbuild_checking }}"
      register: ncclbuild_result
      check_mode: false
      changed_when: ncclbuild_result.rc == 0 and (ncclbuild_result.stdout | from_json).changed
  vars:
    ncclbuild_checking: "{{ ansible_check_mode }}"
  always:
    - name: Remove the temporary folder
      ansible.builtin.file:
        path: "{{ ncclbuild_temp.path }}"
        state: absent
      check_mode: false
      changed_when: false
