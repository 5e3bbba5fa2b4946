// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters to escape
const UNPRINTABLE = /[\u0000-\u001f\u007f-\u009f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

/** Users' text, such as a tensor's name, with the characters that would drive a terminal spelled out. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Users' text, such as a path, as one word of a shell. */
export function shellWord(text: string): string {
  return /^[\w./%:@+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** The words of a name, as a part of a file name that every file system and shell takes as it is. May be empty. */
export function slug(text: string, length: number): string {
  const words = text.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  // The end of a test's full name says the most about it.
  return words.join('-').slice(-length).replace(/^-/, '');
}
