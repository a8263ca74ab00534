import { z } from 'zod';
import { BerthError, instantMs, ledgerFormat, name, parse, projectName } from '#contracts';
import type { Input, Result } from '#contracts';
import type { CallOptions } from './transport.js';
import { USAGE_KEYS, UsageMeter, type UsageQuery, type UsageRow } from './usage-meter.js';

export interface UsageOptions extends CallOptions {
  /** Told the share of the ledger that is read, from 0 to 1. */
  onProgress?: (share: number) => void;
}

interface LedgerServer {
  query<N extends 'whoami' | 'events.list'>(
    name: N,
    input: Input<N>,
    options: CallOptions,
  ): Promise<Result<N>>;
}

export const usageQuery: z.ZodType<UsageQuery> = z
  .strictObject({
    by: z
      .array(z.enum(USAGE_KEYS))
      .refine((keys) => new Set(keys).size === keys.length, 'must not name a key twice'),
    fromMs: instantMs.optional(),
    toMs: instantMs.optional(),
    project: projectName.optional(),
    owner: name.optional(),
  })
  .refine(({ fromMs = 0, toMs = Infinity }) => fromMs < toMs, {
    path: ['fromMs'],
    message: 'must be before the end of the period',
  });

/** Zeros for a project that the token does not see would pass for an answer. */
async function requireProject(server: LedgerServer, project: string, options: CallOptions): Promise<void> {
  const { projects } = await server.query('whoami', {}, options);
  if (projects && !projects.includes(project))
    throw new BerthError('forbidden', `project: this token is for ${projects.join(', ')}, not ${project}`);
}

export async function readUsage(
  server: LedgerServer,
  query: UsageQuery,
  { onProgress, ...options }: UsageOptions,
): Promise<UsageRow[]> {
  const meter = new UsageMeter(parse(usageQuery, query));
  if (query.project !== undefined) await requireProject(server, query.project, options);
  let page = await server.query('events.list', {}, options);
  // What has not ended by this head counts until now, however long the reading takes.
  const [end, nowMs] = [page.head.position, Date.now()];
  for (;;) {
    const { position: after, hash } = page.next;
    const next = after < end ? server.query('events.list', { after, hash }, options) : undefined;
    // It loads meanwhile, and is not waited for if this page throws.
    next?.catch(() => undefined);
    for (const entry of page.entries) if (entry.position <= end) meter.see(ledgerFormat.decode(entry));
    if (!next) return meter.finish(nowMs);
    onProgress?.(after / end);
    page = await next;
    if (page.next.position === after)
      throw new BerthError('incomplete', `the ledger's events end before its head at position ${end}`);
  }
}
