import type { Platform } from '../prebuild.mjs';

/** The oldest glibc that the prebuilds load on, which is also Node 20's. */
export const GLIBC = '2.28';

export interface Target extends Platform {
  /** zig's name for it. */
  triple: string;
}

export const TARGETS: readonly Target[] = [
  { platform: 'linux', arch: 'x64', libc: 'glibc', triple: `x86_64-linux-gnu.${GLIBC}` },
  { platform: 'linux', arch: 'arm64', libc: 'glibc', triple: `aarch64-linux-gnu.${GLIBC}` },
  { platform: 'linux', arch: 'x64', libc: 'musl', triple: 'x86_64-linux-musl' },
  { platform: 'darwin', arch: 'arm64', triple: 'aarch64-macos.12.0' },
];
