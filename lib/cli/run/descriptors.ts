import { existsSync, fstatSync, readdirSync, type Stats } from 'node:fs';

/** By number, as `spawn` takes them. */
export type Stdio = (number | 'ignore')[];

function statusOf(fd: number): Stats | undefined {
  try {
    return fstatSync(fd);
  } catch {
    // It was the one that listed the folder.
    return undefined;
  }
}

/**
 * What the wrapper was started with: the standard streams, and any others, as from `3> log` or `<(command)`. To be called
 * before it opens any file. Node's own are event queues, and pipes of which it holds both ends.
 */
export function inheritedDescriptors(): Stdio {
  const numbers = existsSync('/dev/fd') ? readdirSync('/dev/fd').map(Number) : [];
  const open = numbers.filter((fd) => fd > 2).map((fd) => ({ fd, status: statusOf(fd) }));
  const inherited = open.filter(({ status }) => {
    if (status?.isFIFO()) return open.filter((other) => other.status?.ino === status.ino).length === 1;
    return status?.isFile() || status?.isSocket() || status?.isCharacterDevice();
  });
  const passed = new Set([0, 1, 2, ...inherited.map(({ fd }) => fd)]);
  return Array.from({ length: Math.max(...passed) + 1 }, (_, fd) => (passed.has(fd) ? fd : 'ignore'));
}
