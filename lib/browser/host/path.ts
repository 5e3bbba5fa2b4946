// Stands in for `node:path`. In a page a path is only the key of a file of weights, and never leads to a file.
export const sep = '/';
export const join = (...parts: string[]): string => parts.join(sep);
export const normalize = (path: string): string => path.replace(/^(\.\/)+/, '');
export const dirname = (): string => '.';
export const parse = (path: string) => ({ name: path });
export { join as relative, join as resolve };
