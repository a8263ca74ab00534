import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { BerthClient, type ClientOptions, type Fetch } from '#client';
import { nodeFetch } from '#client/node';
import { BerthError, formatCause } from '#contracts';
import type { ClusterRecord } from '#local-cluster';
import type { ClusterFolder } from '#local-cluster';
import { destination, type Destination } from './login/destination.js';
import { note } from './output/print.js';

const QUIET_RETRY_MS = 2000;
const RETRY_NOTE_INTERVAL_MS = 30_000;

/** `name` is the variable or flag that gives the path. */
export function readNamedFile(name: string, path = process.env[name]): string | undefined {
  try {
    return path ? readFileSync(path, 'utf8').trim() : undefined;
  } catch (error) {
    throw new BerthError('invalid', `${name}: cannot read ${path}: ${formatCause(error)}`);
  }
}

type Target = Pick<Required<ClientOptions>, 'url' | 'token' | 'fetch'>;

function localTarget(
  { folder, login }: Extract<Destination, { folder: string }>,
  token: string | undefined,
  fetch: Fetch,
): Target {
  const other = process.env.BERTH_DIR
    ? 'unset BERTH_DIR'
    : login
      ? `return to ${login.url} with "berth login"`
      : 'use another with "berth login URL"';
  const file = join(folder, 'cluster.json');
  const noCluster = new BerthError(
    'no-cluster',
    `no cluster is up in ${folder}; start one with "berth up --detach", or ${other}`,
  );
  if (!existsSync(file)) throw noCluster;
  const record = JSON.parse(readFileSync(file, 'utf8')) as ClusterRecord;
  if (record.stopped) throw noCluster;
  let reached = false;
  return {
    url: record.httpUrl,
    token: token ?? record.token,
    async fetch(url, request) {
      try {
        const response = await fetch(url, request);
        reached = true;
        return response;
      } catch (error) {
        if (reached) throw error;
        // After a reboot the record is still there, but nothing is going to answer.
        const { ClusterFolder, isUp } = await import('#local-cluster');
        throw isUp(new ClusterFolder(folder)) ? error : noCluster;
      }
    },
  };
}

function target(): Target {
  const to = destination();
  const given = process.env.BERTH_TOKEN?.trim() || readNamedFile('BERTH_TOKEN_FILE');
  const ca = readNamedFile('BERTH_TLS_CA');
  if ('folder' in to) return localTarget(to, given, nodeFetch(ca));
  const token = given || to.login?.token;
  if (!token)
    throw new BerthError(
      'unauthenticated',
      `BERTH_URL needs a token: set BERTH_TOKEN or BERTH_TOKEN_FILE, or run "berth login ${to.url}"`,
    );
  return { url: to.url, token, fetch: nodeFetch(ca ?? to.login?.ca) };
}

/** In a task whose job has a token, the client for that job alone. */
export function connectAsJob(): BerthClient | undefined {
  const { BERTH_JOB_URL: url, BERTH_JOB_TOKEN: token, BERTH_JOB_CA: ca } = process.env;
  return url && token ? connectTo({ url, token, fetch: nodeFetch(ca) }) : undefined;
}

export function connectAsPerson(): BerthClient {
  return connectTo(target());
}

/** A task speaks as its job, unless it names a cluster. */
export async function connect(): Promise<BerthClient> {
  const { BERTH_URL: url, BERTH_DIR: folder } = process.env;
  return (!url && !folder && connectAsJob()) || connectAsPerson();
}

function connectTo(cluster: Target): BerthClient {
  let notedAtMs = -Infinity;
  return new BerthClient({
    ...cluster,
    onRetry: (error, failingForMs) => {
      if (failingForMs < QUIET_RETRY_MS || performance.now() - notedAtMs < RETRY_NOTE_INTERVAL_MS) return;
      notedAtMs = performance.now();
      note(`${error.message}; still trying`);
    },
  });
}

/** The cluster in this folder, whatever BERTH_URL and BERTH_TOKEN say. */
export function connectLocally(folder: ClusterFolder): BerthClient {
  const { httpUrl = '', token = '' } = folder.read('cluster') ?? {};
  return connectTo({ url: httpUrl, token, fetch: nodeFetch(undefined) });
}
