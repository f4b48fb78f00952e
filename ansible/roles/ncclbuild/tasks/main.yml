---
- name: Check the state
  ansible.builtin.fail:
    msg: "ncclbuild_state is {{ ncclbuild_state }}. Set it to present, absent or previous."
  when: ncclbuild_state not in ["present", "absent", "original", "previous"]

# The binary and the lock go to a temporary folder, which is no change to the node, and so happens in check mode too.
- name: Make a temporary folder
  ansible.builtin.tempfile:
    state: directory
  register: ncclbuild_temp
  check_mode: false
  changed_when: false

- name: Bring NCCL to its state
  block:
    - name: Copy the binary
      ansible.builtin.copy:
        src: "{{ ncclbuild_binary }}"
        dest: "{{ ncclbuild_temp.path }}/ncclbuild"
        mode: "0700"
      check_mode: false
      changed_when: false

    - name: Copy the lock
      ansible.builtin.copy:
        src: "{{ ncclbuild_lock }}"
        dest: "{{ ncclbuild_temp.path }}/lock"
        mode: "0600"
      when: ncclbuild_state == "present"
      check_mode: false
      changed_when: false

    # An empty key gives an empty file, which ncclbuild refuses, so the guard cannot vanish with a variable that is not set.
    - name: Copy the public keys
      ansible.builtin.copy:
        content: "{{ item if item is match('^$|RW[A-Za-z0-9+/]{54}$|untrusted comment:') else lookup('ansible.builtin.file', item) }}"
        dest: "{{ ncclbuild_temp.path }}/key-{{ ncclbuild_index }}.pub"
        mode: "0600"
      loop: "{{ [ncclbuild_trust] | flatten }}"
      loop_control:
        index_var: ncclbuild_index
      register: ncclbuild_keys
      when: ncclbuild_state == "present"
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
          present: "{{ ['install', '-lock=' ~ ncclbuild_temp.path ~ '/lock', '-store=' ~ ncclbuild_store | default('')] + ncclbuild_trusted }}"
          absent: [rollback, -all]
          original: [rollback, -all]
          previous: [rollback]
        ncclbuild_trusted: "{{ ncclbuild_keys.results | selectattr('dest', 'defined') | map(attribute='dest') | map('regex_replace', '^', '-trust=') | list }}"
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
