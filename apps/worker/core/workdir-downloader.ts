import { type GatewayMessage, LIMITS } from '#contracts';
import type { Cancel, Clock } from '#runtime';
import type { Connection } from './connection.js';
import type { Archives } from './ports.js';

/** The tasks of an array come one after another, and share one download. */
const KEEP_MS = 60_000;

type Ready = (problem?: string) => void;

interface Download {
  offset: number;
  complete: boolean;
  /** Nothing arrived since the last tick. */
  stuck: boolean;
  users: Map<string, Ready>;
  cancelRemoval?: Cancel;
}

/** Fetches each shipped folder once, and goes on from where it was after a lost connection. */
export class WorkdirDownloader {
  private readonly downloads = new Map<string, Download>();

  constructor(
    private readonly clock: Clock,
    private readonly archives: Archives,
    private readonly connection: Connection,
  ) {}

  acquire(digest: string, attempt: string, ready: Ready): void {
    const fresh: Download = { offset: 0, complete: false, stuck: false, users: new Map() };
    const download = this.downloads.get(digest) ?? fresh;
    this.downloads.set(digest, download);
    download.cancelRemoval?.();
    download.users.set(attempt, ready);
    if (download.complete) ready();
    else if (download.users.size === 1) this.requestNext(download);
  }

  release(digest: string, attempt: string): void {
    const download = this.downloads.get(digest);
    if (!download?.users.delete(attempt)) return;
    if (download.users.size === 0)
      download.cancelRemoval = this.clock.after(KEEP_MS, () => this.remove(digest));
  }

  receive({ digest, offset, data, totalBytes }: Extract<GatewayMessage, { type: 'fetched' }>): void {
    const download = this.downloads.get(digest);
    if (!download || download.complete || offset !== download.offset) return;
    let problem: string | undefined;
    try {
      this.store(digest, download, Buffer.from(data, 'base64'), totalBytes);
      if (!download.complete) return this.requestNext(download);
    } catch (error) {
      problem = `cannot fetch the workdir: ${(error as Error).message}`;
      this.remove(digest);
    }
    for (const ready of [...download.users.values()]) ready(problem);
  }

  /** On a new connection. */
  resume(): void {
    for (const download of this.downloads.values()) this.requestNext(download);
  }

  tick(): void {
    for (const download of this.downloads.values()) {
      if (download.stuck) this.requestNext(download);
      download.stuck = true;
    }
  }

  private store(digest: string, download: Download, data: Uint8Array, totalBytes: number | undefined): void {
    if (totalBytes === undefined) throw new Error('the cluster does not have it');
    if (totalBytes > LIMITS.workdirBytes) throw new Error('it is too large');
    const last = data.length === 0 || download.offset + data.length >= totalBytes;
    this.archives.write(digest, { offset: download.offset, data, last });
    download.offset += data.length;
    download.complete = last;
  }

  private requestNext(download: Download): void {
    const [attempt] = download.users.keys();
    download.stuck = false;
    if (attempt !== undefined && !download.complete)
      this.connection.send({ type: 'fetch', attempt, offset: download.offset });
  }

  private remove(digest: string): void {
    this.downloads.get(digest)?.cancelRemoval?.();
    this.downloads.delete(digest);
    this.archives.remove(digest);
  }
}
