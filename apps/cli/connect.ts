import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { BerthClient } from '#client';
import { BerthError } from '#contracts';
import { nodeFetch } from './node-fetch.js';
import { note } from './output/print.js';

const QUIET_RETRY_MS = 2000;
const RETRY_NOTE_INTERVAL_MS = 30_000;

function readNamedFile(variable: string): string | undefined {
  const path = process.env[variable];
  try {
    return path ? readFileSync(path, 'utf8').trim() : undefined;
  } catch (error) {
    throw new BerthError('invalid', `${variable}: ${(error as Error).message}`);
  }
}

function localCluster(): { httpUrl: string; token: string } {
  const folder = resolve(process.env.BERTH_DIR || join(homedir(), '.berth'));
  const file = join(folder, 'cluster.json');
  const record = existsSync(file)
    ? (JSON.parse(readFileSync(file, 'utf8')) as { httpUrl: string; token: string; stopped?: true })
    : undefined;
  if (!record || record.stopped)
    throw new BerthError(
      'no-cluster',
      `no cluster is up in ${folder}; start one with "berth up --detach", or set BERTH_URL and BERTH_TOKEN`,
    );
  return record;
}

function target(): { url: string; token: string } {
  const url = process.env.BERTH_URL;
  const token = process.env.BERTH_TOKEN?.trim() || readNamedFile('BERTH_TOKEN_FILE');
  if (!url) {
    const local = localCluster();
    return { url: local.httpUrl, token: token ?? local.token };
  }
  if (!token)
    throw new BerthError('unauthenticated', 'BERTH_URL needs a token: set BERTH_TOKEN or BERTH_TOKEN_FILE');
  return { url, token };
}

/** The cluster that BERTH_URL names, or else the local one in BERTH_DIR. */
export async function connect(): Promise<BerthClient> {
  let notedAtMs = -Infinity;
  return new BerthClient({
    ...target(),
    fetch: nodeFetch(readNamedFile('BERTH_TLS_CA')),
    onRetry: (error, failingForMs) => {
      if (failingForMs < QUIET_RETRY_MS || performance.now() - notedAtMs < RETRY_NOTE_INTERVAL_MS) return;
      notedAtMs = performance.now();
      note(`${error.message}; still trying`);
    },
  });
}
