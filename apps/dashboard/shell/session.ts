import { BerthClient } from '#client';
import { isRetryable } from '#contracts';
import { Connection } from '../live/connection.js';
import { Store } from '../live/store.js';
import { setClock, sleep } from '../live/time.js';
import { notice } from './notice.js';
import { replaceAddress } from './route.js';

const STORAGE_KEY = 'berth.session';
/** The address at which somebody was asked to sign in. A link, which may open in another tab, leads back there. */
const PLACE_KEY = 'berth.place';
const LINK = /^#sign-in=(.*)$/;
const RETRY_MS = 1000;
const ENDED = 'Your session has ended. Sign in again.';

export type Session =
  | { state: 'opening'; problem?: string }
  | { state: 'out'; problem?: string }
  | { state: 'in'; connection: Connection };

export const session = new Store<Session>({ state: 'opening' });
let current = new AbortController();

function clientOf(token: string): BerthClient {
  const url = new URL('.', location.href).href;
  return new BerthClient({ url, token, retryForMs: 3000, stallMs: 10_000 });
}

function restart(next: Session): AbortSignal {
  current.abort();
  current = new AbortController();
  session.set(next);
  return current.signal;
}

export function signOut(problem?: string): void {
  localStorage.removeItem(STORAGE_KEY);
  restart({ state: 'out', problem });
}

/** Runs `step` until the cluster answers it. */
async function persist<T>(signal: AbortSignal, step: () => Promise<T>): Promise<T> {
  for (; ; await sleep(RETRY_MS)) {
    try {
      return await step();
    } catch (error) {
      if (signal.aborted || !isRetryable(error)) throw error;
      session.set({ state: 'opening', problem: (error as Error).message });
    }
  }
}

async function resume(problem?: string): Promise<void> {
  const secret = localStorage.getItem(STORAGE_KEY);
  if (!secret) return signOut(problem);
  const signal = restart({ state: 'opening' });
  try {
    const client = clientOf(secret);
    const caller = await persist(signal, () => client.query('whoami', {}, { signal }));
    await persist(signal, () => setClock(client, signal));
    const connection = new Connection(client, caller);
    localStorage.removeItem(PLACE_KEY);
    notice.set(problem && `${problem} You are still signed in as ${caller.actor}.`);
    session.set({ state: 'in', connection });
    await connection.pulse.follow(signal);
  } catch {
    if (!signal.aborted) signOut(problem ?? ENDED);
  }
}

/** Trades a token or a link's secret for a session, which is all that the browser keeps. */
export async function signIn(token: string, signal?: AbortSignal): Promise<void> {
  const { secret } = await clientOf(token).query('session.create', { kind: 'browser' }, { signal });
  localStorage.setItem(STORAGE_KEY, secret);
  void resume();
}

export function rememberPlace(): void {
  if (location.hash.startsWith('#/')) localStorage.setItem(PLACE_KEY, location.hash);
}

function followLink(from = ''): boolean {
  const secret = LINK.exec(location.hash)?.[1];
  if (secret === undefined) return false;
  replaceAddress(from || (localStorage.getItem(PLACE_KEY) ?? '#/'));
  const signal = restart({ state: 'opening' });
  persist(signal, () => signIn(secret, signal)).catch(() => {
    if (!signal.aborted) void resume('This link has expired, was revoked, or is for another cluster.');
  });
  return true;
}

export function startSession(): void {
  addEventListener('hashchange', ({ oldURL }) => followLink(new URL(oldURL).hash));
  // Signing in or out in one tab holds for the others.
  addEventListener('storage', ({ key }) => key === STORAGE_KEY && void resume());
  if (!followLink()) void resume();
}
