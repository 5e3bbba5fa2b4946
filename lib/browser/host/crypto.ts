// Stands in for `node:crypto`, whose SHA-1 is in a model's name. A page's own is asynchronous, and a library's is too large.
const rotated = (word: number, by: number): number => (word << by) | (word >>> (32 - by));

/** As in FIPS 180-4, section 6.1. */
function sha1(text: string): string {
  const bytes = new TextEncoder().encode(text);
  const padded = new Uint8Array(Math.ceil((bytes.length + 9) / 64) * 64);
  padded.set([...bytes, 0x80]);
  const message = new DataView(padded.buffer);
  message.setUint32(padded.length - 4, 8 * bytes.length);
  let hash = Uint32Array.of(0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0);
  for (let block = 0; block < padded.length; block += 64) {
    const w: number[] = [];
    let [a, b, c, d, e] = hash;
    for (let t = 0; t < 80; t++) {
      w[t] = t < 16 ? message.getUint32(block + 4 * t) : rotated(w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16], 1);
      const round = Math.floor(t / 20);
      const mixed = [(b & c) | (~b & d), b ^ c ^ d, (b & c) | (b & d) | (c & d), b ^ c ^ d][round];
      const constant = [0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6][round];
      [a, b, c, d, e] = [(rotated(a, 5) + mixed + e + constant + w[t]) | 0, a, rotated(b, 30), c, d];
    }
    hash = hash.map((word, i) => word + [a, b, c, d, e][i]);
  }
  return Array.from(hash, (word) => word.toString(16).padStart(8, '0')).join('');
}

export const createHash = (_algorithm: 'sha1') => ({
  update: (text: string) => ({ digest: (_encoding: 'hex') => sha1(text) }),
});
