/** The most members of an archive that is read or written. Apart from zip.ts, so that a writer loads no reader. */
export const MAX_MEMBERS = 1_000_000;
