/** The two dumps of a comparison. `b` is the reference. */
export type Side = 'a' | 'b';

export type Sides<Value> = Readonly<Record<Side, Value>>;

export const SIDES = ['a', 'b'] as const;

export const otherSide = (side: Side): Side => (side === 'a' ? 'b' : 'a');

export const bothSides = <Value>(of: (side: Side) => Value): Sides<Value> => ({ a: of('a'), b: of('b') });
