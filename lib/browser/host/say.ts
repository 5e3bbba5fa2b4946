// Stands in for record/say.ts.
export function say(message: string): void {
  console.warn(`tensordump: ${message}`);
}
