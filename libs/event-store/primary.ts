import pg from 'pg';
import { Connection } from './connection.js';
import type { Route } from './database-url.js';

const INSPECT_TIMEOUT_MS = 5000;

/** Node reports a name with several addresses as one error for each, under an empty message. */
function causeOf(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(causeOf).join(', ');
  return error instanceof Error ? error.message : String(error);
}

/** Whether the host answered at all, so that a try with TLS or without may end otherwise. */
function wasReached(error: unknown): boolean {
  if (error instanceof pg.DatabaseError) return true;
  const { syscall, message } = error as NodeJS.ErrnoException;
  const unreachable = error instanceof AggregateError || syscall === 'connect' || syscall === 'getaddrinfo';
  return !unreachable && !/timeout/.test(message);
}

/** Which of a URL's routes leads to a server that takes writes. New connections use the last one that did. */
export class Primary {
  private found: Route | undefined;
  private search: Promise<void> | undefined;

  constructor(private readonly hosts: Route[][]) {}

  get isFound(): boolean {
    return this.found !== undefined;
  }

  get route(): Route {
    if (!this.found) throw new Error('no database server has been found yet');
    return this.found;
  }

  /** Throws what each route met, if none will do. */
  find(): Promise<void> {
    this.search ??= this.tryEach().finally(() => (this.search = undefined));
    return this.search;
  }

  private async tryEach(): Promise<void> {
    const causes: string[] = [];
    for (const routes of this.hosts)
      for (const route of routes) {
        const connection = new Connection(route, INSPECT_TIMEOUT_MS);
        let connected = false;
        try {
          await connection.connect();
          connected = true;
          await connection.inspect();
          this.found = route;
          return;
        } catch (error) {
          const tryOther = routes.length > 1 && !connected && wasReached(error);
          const name = `${route.host}:${route.port}${tryOther ? (route.ssl ? ' with TLS' : ' without TLS') : ''}`;
          causes.push(`${name}: ${causeOf(error)}`);
          if (!tryOther) break;
        } finally {
          void connection.end();
        }
      }
    throw new Error(`cannot connect to the database: ${causes.join('; ')}`);
  }
}
