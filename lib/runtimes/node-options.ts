/** NODE_OPTIONS that take the preload into every process below, with the user's own after it. */
export function nodeOptionsWithPreload(): string {
  const preload = require.resolve('./register.js').replace(/["\\]/g, '\\$&');
  return `--require "${preload}" ${process.env.NODE_OPTIONS ?? ''}`.trim();
}
