const GENERIC = { prctl: 167, wait4: 260, getxattr: 8 };
const BY_ARCHITECTURE: Record<string, typeof GENERIC> = {
  x64: { prctl: 157, wait4: 61, getxattr: 191 },
  arm64: GENERIC,
  riscv64: GENERIC,
};

/** Linux's numbers for calls that neither Node nor Perl wraps. Without them a task's tree is its process group. */
export const SYSCALLS = process.platform === 'linux' ? BY_ARCHITECTURE[process.arch] : undefined;
