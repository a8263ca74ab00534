// Which cluster commands go to: BERTH_URL, then BERTH_DIR, then whichever of `berth login` and `berth up` ran last.
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { addressesOf } from '#client';
import { note } from '../output/print.js';
import { loginIfReadable, readLogin, writeLogin, type Login } from './login-file.js';

export type Destination =
  | { chosenBy: 'BERTH_URL' | 'login'; url: string; login?: Login }
  | { chosenBy: 'BERTH_DIR' | 'default'; folder: string; login?: Login };

const REASONS = {
  BERTH_URL: 'which BERTH_URL names',
  BERTH_DIR: 'which BERTH_DIR names',
  login: 'where you logged in',
};

/** The login, only if it is for every one of these addresses: its token goes nowhere else. */
export function loginFor(url: string): Login | undefined {
  const login = loginIfReadable();
  const own = login?.url.split(',') ?? [];
  return addressesOf(url).every((address) => own.includes(address)) ? login : undefined;
}

export function destination(): Destination {
  const { BERTH_URL: url, BERTH_DIR: folder } = process.env;
  if (url) return { chosenBy: 'BERTH_URL', url: addressesOf(url).join(), login: loginFor(url) };
  if (folder) return { chosenBy: 'BERTH_DIR', folder: resolve(folder) };
  const login = readLogin();
  if (login && !login.setAside) return { chosenBy: 'login', url: login.url, login };
  return { chosenBy: 'default', folder: join(homedir(), '.berth'), login };
}

/** Such as "https://berth.example.com, where you logged in". */
export function describeDestination(to: Destination): string {
  const place = 'url' in to ? to.url : `the local cluster in ${to.folder}`;
  if (to.chosenBy !== 'default') return `${place}, ${REASONS[to.chosenBy]}`;
  return to.login
    ? `${place}, as "berth up" ran after your login to ${to.login.url}`
    : `${place}, by default`;
}

/** Whoever starts the default local cluster means the next command for it. Where it will go elsewhere, this says so. */
export async function turnToLocalCluster(): Promise<void> {
  const { BERTH_URL: url, BERTH_DIR: folder } = process.env;
  if (url) return note('BERTH_URL is set, so other commands go there; unset it to use this cluster');
  const login = loginIfReadable();
  if (!login || login.setAside) return;
  if (folder)
    return note(`commands use this cluster only while BERTH_DIR is set, and else go to ${login.url}`);
  await writeLogin({ ...login, setAside: true });
  note(`commands now go to this cluster, and no longer to ${login.url}; "berth login" returns there`);
}
