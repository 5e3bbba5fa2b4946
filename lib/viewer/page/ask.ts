import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Answer, Query, Topic } from '../protocol.js';
import { formatQuery } from '../query.js';
import { answerFrom, saved } from './saved.js';

export async function ask<T extends Topic>(topic: T, query: Query<T>, signal?: AbortSignal): Promise<Answer<T>> {
  if (saved) return answerFrom(saved, topic, query);
  const response = await fetch(`${topic}?${formatQuery(query)}`, { signal }).catch(() => {
    throw new Error('The viewer has stopped. Start "tensordump view" again, and open the address that it prints.');
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export interface Asked<T extends Topic> {
  /** The last that came. While `waiting` it is of another question, and stays only so that nothing flickers. */
  answer?: Answer<T>;
  error?: string;
  waiting: boolean;
}

/**
 * Asks again whenever the query or `version` changes, and nothing while the query is null or `isHeld`. A question waits
 * for the one before it and is dropped if a later one comes meanwhile, so a key that is held down piles up no work.
 */
export function useAnswer<T extends Topic>(
  topic: T,
  query: Query<T> | null,
  version: number | string,
  isHeld = false,
): Asked<T> {
  const question = JSON.stringify(query);
  const [result, setResult] = useState<{ question?: string; answer?: Answer<T>; error?: string }>({});
  const turn = useRef(Promise.resolve());
  useLayoutEffect(() => {
    if (!query || isHeld) return;
    const outdated = new AbortController();
    // Only a histogram can be stopped halfway. Any other answer is worth showing until the next is there.
    const signal = topic === 'histogram' ? outdated.signal : undefined;
    turn.current = turn.current.then(async () => {
      if (outdated.signal.aborted) return;
      try {
        setResult({ question, answer: await ask(topic, query, signal) });
      } catch (error) {
        if (!signal?.aborted) setResult(({ answer }) => ({ question, answer, error: (error as Error).message }));
      }
    });
    return () => outdated.abort();
  }, [topic, question, version, isHeld]);
  if (!query) return { waiting: false };
  return { answer: result.answer, error: result.error, waiting: result.question !== question };
}
