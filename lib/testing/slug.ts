/** The words of a name, as a part of a file name that every file system and shell takes as it is. May be empty. */
export function slug(text: string, length: number): string {
  const words = text.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  // The end of a test's full name says the most about it.
  return words.join('-').slice(-length).replace(/^-/, '');
}
