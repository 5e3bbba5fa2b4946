import { expect } from 'vitest';

/** Matches an error of tensordump's by its kind. */
export const coded = (kind: string) => expect.objectContaining({ code: `ERR_TENSORDUMP_${kind}` });
