/* SPDX-License-Identifier: MIT */
/* Has the kernel print the name of one address. It runs on demand, attached to nothing. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The result. Its size is the kernel's KSYM_NAME_LEN. */
char name[512];

SEC("raw_tp")
int print_name(const __u64 *context)
{
	static const char format[] = "%ps";
	__u64 address = context[0];

	return (int)bpf_snprintf(name, sizeof(name), format, &address, sizeof(address));
}
