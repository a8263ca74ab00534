import {
  BerthError,
  formatBytes,
  isWholeJobId,
  ledgerFormat,
  LIMITS,
  MEASURE_WITHIN_MS,
  numberOfJob,
  onlyJob,
  pathOf,
  slowMsOf,
  type ByteAnswer,
  type ByteInput,
  type ClientByteName,
  type CommandName,
  type Cursor,
  type EndedAttemptSummary,
  type Grant,
  type GroupDetail,
  type GroupSummary,
  type Input,
  type JobDetail,
  type JobInput,
  type JobSummary,
  type LedgerEvent,
  type NodeSummary,
  type StoredParameters,
  type QueryName,
  type QueuedJob,
  type Result,
  type Row,
  type SharesReport,
  type TaskSummary,
  type RunningTask,
  type TokenSummary,
  type UsageQuery,
  type UsageRow,
} from '#contracts';
import { applyInputOf, type ObjectInput } from './apply.js';
import { describeJobs, hasEnded, JobFollower, type JobChange } from './follow-jobs.js';
import { patient, WAIT_MS, type FollowOptions } from './follow.js';
import { writeInput, type InputSource } from './input.js';
import { readOutput, type LogChunk, type LogOptions, type LogPage } from './output.js';
import { digestOf, randomHex } from './secrets.js';
import { readParameters } from './sweeps/read-parameters.js';
import { tableOf, type Sweep, type Table } from './sweeps/index.js';
import { withAbsolutePaths } from './image-paths.js';
import { toolchainOf } from './toolchain.js';
import {
  SLOWEST_BYTES_PER_MS,
  Transport,
  type ByteOptions,
  type CallOptions,
  type ClientOptions,
} from './transport.js';
import { readUsage, type UsageOptions } from './usage.js';

export interface CommandOptions extends CallOptions {
  /** Made for each call when absent. Give your own to make a command act once across your own restarts. */
  key?: string;
}

export interface EventSelection extends Pick<Input<'events.list'>, 'types' | 'about'> {
  after?: number | Cursor;
}

export type TaskFilter = Omit<Input<'task.list'>, 'job'>;

function inCallersFolder<Job extends JobInput>(given: Job): Job {
  // A bundler may stand in a `process` of its own, which has no version of Node.
  const { process } = globalThis as { process?: Partial<NodeJS.Process> };
  if (!process?.versions?.node || !process.cwd) return given;
  const { env = {} } = process;
  const job = given.image === undefined ? given : withAbsolutePaths(given, process.cwd(), env.HOME);
  if (job.cwd !== undefined || job.workdir !== undefined) return job;
  if (job.image !== undefined) return { ...job, cwd: process.cwd(), cwdIsDefault: true };
  return { ...job, cwd: process.cwd(), toolchain: job.toolchain ?? toolchainOf(env) };
}

/** Berth's HTTP API, for Node and browsers. A refusal is thrown as a `BerthError`. */
export class BerthClient {
  private readonly transport: Transport;

  constructor(options: ClientOptions) {
    this.transport = new Transport(options);
  }

  /** Of the server that answered last. */
  get url(): string {
    return this.transport.base;
  }

  command<N extends CommandName>(name: N, input: Input<N>, options: CommandOptions = {}): Promise<Result<N>> {
    return this.post(name, input, options, { 'idempotency-key': options.key ?? randomHex(16) });
  }

  query<N extends QueryName>(name: N, input: Input<N>, options: CallOptions = {}): Promise<Result<N>> {
    return this.post(name, input, options, {});
  }

  /** One of the operations that carry bytes. */
  bytes<N extends ClientByteName>(
    name: N,
    input: ByteInput<N>,
    options?: ByteOptions,
  ): Promise<ByteAnswer<N>> {
    return this.transport.bytes(name, input, options);
  }

  /**
   * Queues a job, and gives its id. In Node, one that names no folder runs in the caller's, with its toolchain unless it
   * has an image. With `each` or `grid` it is a sweep, whose rows are uploaded first.
   */
  async submit(job: JobInput & Sweep, options?: CommandOptions): Promise<string> {
    return (await this.command('job.submit', await this.complete(job, options), options)).job;
  }

  /**
   * The id of the job that has this id or name, or whose id starts so. Throws `unknown-job`, or `ambiguous-job` with
   * the candidates. A whole id is given back without a request, so whether it exists shows when it is used.
   */
  async findJob(reference: string, options?: CallOptions): Promise<string> {
    if (isWholeJobId(reference)) return reference;
    const found = onlyJob(reference, await this.query('job.find', { reference }, options), Date.now());
    if (found instanceof BerthError) throw found;
    return found;
  }

  /**
   * Cancels any number of jobs, dependents before what they depend on, so that none starts because another ends.
   * Gives those that had not ended.
   */
  async cancel(
    jobs: readonly string[],
    terms: Omit<Input<'jobs.cancel'>, 'jobs'> = {},
    options?: CallOptions,
  ): Promise<Result<'jobs.cancel'>['jobs']> {
    // The number in an id is the position of its submission.
    const newest = [...jobs].sort((a, b) => numberOfJob(b) - numberOfJob(a) || 0);
    const cancelled = [];
    for (let at = 0; at < newest.length; at += LIMITS.cancelledJobs) {
      const some = newest.slice(at, at + LIMITS.cancelledJobs);
      cancelled.push(...(await this.command('jobs.cancel', { ...terms, jobs: some }, options)).jobs);
    }
    return cancelled;
  }

  /** The job once it has ended, through any outage. */
  async wait(job: string, options: CallOptions = {}): Promise<JobDetail> {
    for (;;) {
      const found = await this.query(
        'job.get',
        { job, waitMs: WAIT_MS },
        patient({ ...options, follow: true }),
      );
      if (hasEnded(found)) return found;
    }
  }

  /**
   * Applies all the objects or none, and tells of each in the same order; a job's `name` there is its id. Jobs may
   * name each other as dependencies, and get their folder and rows as with `submit`.
   */
  async apply(
    objects: readonly (ObjectInput & Sweep)[],
    options: CommandOptions = {},
  ): Promise<Result<'apply'>> {
    const { signal, retryForMs } = options;
    const complete = [];
    for (const object of objects)
      complete.push(object.kind === 'Job' ? await this.complete(object, options) : object);
    return this.command('apply', await applyInputOf(this, complete, { signal, retryForMs }), options);
  }

  /** The jobs that have these ids, in the same order. */
  describeJobs(ids: readonly string[], options?: CallOptions): Promise<JobSummary[]> {
    return describeJobs(this, ids, options);
  }

  /** Tells when each of the jobs starts and ends, through any outage, until all have ended. */
  followJobs(ids: Iterable<string>, options: CallOptions = {}): AsyncGenerator<JobChange> {
    return new JobFollower(this, ids, options).changes();
  }

  /** The jobs in the same order, once all have ended. An unknown id is refused at once. */
  async waitForAll(ids: readonly string[], options?: CallOptions): Promise<JobSummary[]> {
    const ended = new Map<string, JobSummary>();
    for await (const change of this.followJobs(ids, options))
      if (change.type === 'ended') ended.set(change.id, change.job);
    return ids.flatMap((id) => ended.get(id) ?? []);
  }

  /** The group once it is placed or removed, through any outage. */
  async waitForGroup(group: string, options: CallOptions = {}): Promise<GroupDetail> {
    for (;;) {
      const input = { group, waitMs: WAIT_MS };
      const found = await this.query('group.get', input, patient({ ...options, follow: true }));
      if (found.state === 'CREATED' || found.state === 'REMOVED') return found;
    }
  }

  /** Newest first. `limit` is the size of a page. */
  async *jobs(filter: Input<'job.list'> = {}, options?: CallOptions): AsyncGenerator<JobSummary> {
    let { before } = filter;
    do {
      const page = await this.query('job.list', { ...filter, before }, options);
      yield* page.jobs;
      before = page.next;
    } while (before !== undefined);
  }

  /** Every task that waits or runs, by job and oldest first, a page at a time. */
  queue(filter: Input<'queue.list'> = {}, options?: CallOptions): AsyncGenerator<QueuedJob[]> {
    const jobsOf = ({ jobs, terms }: Result<'queue.list'>): QueuedJob[] =>
      jobs.map((job) => Object.assign(job, terms[job.terms]));
    return this.pages('queue.list', filter, (page) => [jobsOf(page)], options);
  }

  nodes(filter: Input<'node.list'> = {}, options?: CallOptions): AsyncGenerator<NodeSummary> {
    return this.pages('node.list', filter, (page) => page.nodes, options);
  }

  groups({ at, ...options }: CallOptions & { at?: number } = {}): AsyncGenerator<GroupSummary> {
    return this.pages('group.list', { at }, (page) => page.groups, options);
  }

  tokens(options?: CallOptions): AsyncGenerator<TokenSummary> {
    return this.pages('token.list', {}, (page) => page.tokens, options);
  }

  /** By index. `limit` is the size of a page. */
  tasks(job: string, filter: TaskFilter = {}, options?: CallOptions): AsyncGenerator<TaskSummary> {
    return this.pages('task.list', { ...filter, job }, (page) => page.tasks, options);
  }

  /** The same, a page at a time. Any may be empty. */
  taskPages(job: string, filter: TaskFilter = {}, options?: CallOptions): AsyncGenerator<TaskSummary[]> {
    return this.pages('task.list', { ...filter, job }, (page) => [page.tasks], options);
  }

  endedAttempts(job: string, options?: CallOptions): AsyncGenerator<EndedAttemptSummary> {
    return this.pages('job.attempts', { job }, (page) => page.ended, options);
  }

  /** Running tasks, with what each uses now. Each page is measured when it is asked for. */
  top(filter: Input<'top'> = {}, options?: CallOptions): AsyncGenerator<RunningTask> {
    return this.pages('top', filter, (page) => page.tasks, options);
  }

  /** The tree of projects as far as the token may see it, with what each is entitled to, holds and waits for. */
  async shares(filter: Input<'shares'> = {}, options?: CallOptions): Promise<SharesReport> {
    const pages: Result<'shares'>[] = [];
    for await (const page of this.pages('shares', filter, (one) => [one], options)) pages.push(page);
    const { capacity, halfLifeMs } = pages[0] as Result<'shares'>;
    return { capacity, halfLifeMs, rows: pages.flatMap(({ rows }) => rows) };
  }

  /** What the token's projects held and used. */
  usage(query: UsageQuery = { by: ['project'] }, options: UsageOptions = {}): Promise<UsageRow[]> {
    return readUsage(this, query, options);
  }

  /** A job's output, in the order that it was stored. When following, it ends with the job. */
  async *logs(job: string, options?: LogOptions): AsyncGenerator<LogChunk> {
    for await (const { chunks } of this.logPages(job, options)) yield* chunks;
  }

  /** The same, a page at a time. The first comes without a wait, and any may be empty. */
  logPages(job: string, options: LogOptions = {}): AsyncGenerator<LogPage> {
    return readOutput(this, job, options);
  }

  /**
   * Streams the standard input of a job that has `stdin`, as fast as its task reads and through any outage, and then
   * ends it. Gives false if the job ended first. If the source throws, so does this, and the input stays open.
   */
  writeInput(job: string, source: InputSource, options: CallOptions = {}): Promise<boolean> {
    return writeInput(this, job, source, options);
  }

  /**
   * The events after a position, each once and in order. If the ledger is restored from a backup that lacks
   * some which were yielded, this throws `diverged`. An event of a later release than this client comes as it was
   * stored, with a type or a `version` that `LedgerEvent` does not describe.
   */
  async *events(options: FollowOptions & EventSelection = {}): AsyncGenerator<LedgerEvent> {
    const { after = 0, follow, types, about } = options;
    let cursor: Partial<Cursor> = typeof after === 'number' ? { position: after } : after;
    let end: number | undefined;
    for (;;) {
      const waitMs = follow ? WAIT_MS : undefined;
      const input = { after: cursor.position, hash: cursor.hash, types, about, waitMs };
      const page = await this.query('events.list', input, patient(options));
      for (const entry of page.entries) yield ledgerFormat.decodeIfKnown(entry) as LedgerEvent;
      end ??= page.head.position;
      if (!follow && page.next.position >= end) return;
      // A start beyond the head stays where it is until the ledger gets there.
      if (page.next.position >= (cursor.position ?? 0)) cursor = page.next;
    }
  }

  /** The secret is made here and shown once; the cluster learns only its digest. */
  async createToken(grant: Grant, options?: CommandOptions): Promise<{ id: string; secret: string }> {
    const secret = `berth_${randomHex(32)}`;
    const digest = await digestOf(new TextEncoder().encode(secret));
    return { ...(await this.command('token.create', { ...grant, digest }, options)), secret };
  }

  /** Stores a .tar.gz, and gives the digest that a job names as its `workdir`. */
  async uploadWorkdir(archive: Uint8Array<ArrayBuffer>, options?: CallOptions): Promise<string> {
    if (archive.length > LIMITS.workdirBytes)
      throw new BerthError('too-large', `workdir: is over the limit of ${formatBytes(LIMITS.workdirBytes)}`);
    return this.upload('workdirs', 'application/gzip', archive, options);
  }

  /** Stores a sweep's rows, and gives what a job names as its `parameters`. */
  async uploadParameters(table: Table, options?: CallOptions): Promise<StoredParameters> {
    const digest = await this.upload('parameters', 'application/jsonl', table.encode(), options);
    return { digest, rows: table.rows, columns: table.columns };
  }

  /** The values of these tasks of a sweep, by index. A plain line is in the column "". Empty if the job is no sweep. */
  parameters(job: string, indexes: Iterable<number>, options?: CallOptions): Promise<Map<number, Row>> {
    return readParameters(this, job, indexes, options);
  }

  private async complete<Job extends JobInput>(given: Job & Sweep, options?: CallOptions): Promise<Job> {
    const { each, grid, ...fields } = given;
    const job = fields as Job;
    const table = tableOf({ each, grid }, job);
    if (table) job.parameters = await this.uploadParameters(table, options);
    return inCallersFolder(job);
  }

  private async upload(
    family: string,
    type: string,
    body: Uint8Array<ArrayBuffer>,
    options?: CallOptions,
  ): Promise<string> {
    const digest = await digestOf(body);
    await this.transport.send({
      ...options,
      method: 'PUT',
      path: `/v1/${family}/${digest}`,
      headers: { 'content-type': type },
      body,
      slowMs: body.length / SLOWEST_BYTES_PER_MS,
    });
    return digest;
  }

  private async *pages<
    N extends
      | 'node.list'
      | 'group.list'
      | 'token.list'
      | 'job.attempts'
      | 'top'
      | 'task.list'
      | 'shares'
      | 'queue.list',
    T,
  >(name: N, input: Input<N>, itemsOf: (page: Result<N>) => T[], options?: CallOptions): AsyncGenerator<T> {
    let { after } = input as { after?: string | number };
    do {
      const page = await this.query(name, { ...input, after }, options);
      yield* itemsOf(page);
      after = (page as { next?: string | number }).next;
    } while (after !== undefined);
  }

  private async post<N extends CommandName | QueryName>(
    name: N,
    input: Input<N>,
    options: CallOptions,
    headers: Record<string, string>,
  ): Promise<Result<N>> {
    const body = new TextEncoder().encode(JSON.stringify(input));
    // A server may close the connection on an oversized body, which would look like an outage.
    if (body.length > LIMITS.requestBytes) {
      const sizes = `${formatBytes(body.length)}, over the limit of ${formatBytes(LIMITS.requestBytes)}`;
      throw new BerthError('too-large', `the request is ${sizes}`);
    }
    const { result } = await this.transport.send({
      ...options,
      method: 'POST',
      path: pathOf(name),
      headers: { 'content-type': 'application/json', ...headers },
      body,
      slowMs: name === 'top' ? MEASURE_WITHIN_MS : slowMsOf(input),
    });
    return result as Result<N>;
  }
}
