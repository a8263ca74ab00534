import { createContext, use } from 'react';
import { Store, useStore } from './store.js';

const clock = new Store(Date.now());
setInterval(() => clock.set(Date.now()), 1000);

/** Set where the page shows the past. */
export const PastMoment = createContext<number | undefined>(undefined);

export function useNowMs(): number {
  const nowMs = useStore(clock);
  return use(PastMoment) ?? nowMs;
}

export function sleep(durationMs: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}

/** A browser opens six connections to a server for all its tabs, so a hidden tab must not keep one waiting. */
export async function untilVisible(): Promise<void> {
  if (document.hidden)
    await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
}
