import { distPath } from '../dist.js';

/** NODE_OPTIONS that take the preload into every process below, with the user's own after it. */
export function nodeOptionsWithPreload(): string {
  const preload = distPath('runtimes/register.js').replace(/["\\]/g, '\\$&');
  const [option, given] = [`--require "${preload}"`, process.env.NODE_OPTIONS ?? ''];
  return given.includes(option) ? given : `${option} ${given}`.trim();
}
