// What the usual names of a model's inputs say about them.

export const isPosition = (name: string): boolean => /position|(^|[._])pos([._]|$)/i.test(name);

export const isMask = (name: string): boolean => /mask(?!ed)|(type|segment)_?ids/i.test(name);

export const isTokens = (name: string): boolean => /(^|[._])(ids|tokens?)$/i.test(name);

/** Of a decoder. */
export const isCache = (name: string): boolean => /cache|(^|[^a-z])(past|present|kv)/i.test(name) && !isPosition(name);
