import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { ledgerFormat, type SnapshotHeader } from '#contracts';
import {
  chunkFilterFor,
  CLUSTER,
  CLUSTER_EVENTS,
  namesOf,
  stepOfEvent,
  stepsOfChunk,
  type Step,
} from '#domain/cluster';
import { eventsBetween } from '../history/find-events.js';
import type { Pacer } from '../pacer.js';
import type { Term } from '../term.js';

const CACHED_STEPS = 300_000;
const CACHED_SNAPSHOT_LENGTH = 128 * 2 ** 20;
/** Half of the connections that readers share. */
const READS_AT_ONCE = 3;
/** Those of an earlier release may be hundreds, and none of them is of use. */
const SNAPSHOT_TRIES = 4;

interface Start {
  position: number;
  chunks: string[];
}

/** Of one name: its rows of a snapshot, and then its events up to a position. */
interface Found {
  steps: Step[];
  until: number;
}

/** Finds what excerpts are made of, and remembers it, since someone who looks at the past mostly steps through it. */
export class StepFinder {
  private readonly starts = new LRUCache<number, Start>({
    maxSize: CACHED_SNAPSHOT_LENGTH,
    sizeCalculation: ({ chunks }) => chunks.reduce((sum, { length }) => sum + length, 1),
  });
  /** By the snapshot's position and the name. */
  private readonly found = new LRUCache<string, Found>({
    maxSize: CACHED_STEPS,
    sizeCalculation: ({ steps }) => steps.length + 1,
  });

  constructor(private readonly term: Term) {}

  /** The snapshot to start from. Without one, the events of a few names are still quick to find. */
  async startFor(position: number): Promise<Start> {
    for (let atMost = position, tries = 0; tries < SNAPSHOT_TRIES; tries++) {
      const header = await this.term.ports.store.findSnapshot(atMost);
      if (!header?.position) break;
      const start = this.starts.get(header.position) ?? (await this.read(header));
      if (start) return start;
      atMost = header.position - 1;
    }
    return { position: 0, chunks: [] };
  }

  /** In their order, up to the position. */
  async stepsOf(names: string[], start: Start, position: number, pacer: Pacer): Promise<Step[]> {
    const keyOf = (name: string): string => `${start.position} ${name}`;
    const known = new Map(names.map((name) => [name, this.found.get(keyOf(name))]));
    const untilOf = (name: string): number => known.get(name)?.until ?? start.position;
    const behind = names.filter((name) => !known.get(name) || untilOf(name) < position);
    const added = new Map(behind.map((name): [string, Step[]] => [name, []]));
    const after = behind.reduce((least, name) => Math.min(least, untilOf(name)), position);
    const unknown = new Set(names.filter((name) => !known.get(name)));
    const [rows, events] = await Promise.all([
      this.rowsOf([...unknown], start, pacer),
      this.eventsOf(behind, after, position, pacer),
    ]);
    await pacer.each(rows, (step) => {
      for (const name of namesOf(step.subject)) if (unknown.has(name)) added.get(name)?.push(step);
    });
    await pacer.each(events, (step) => {
      for (const name of namesOf(step.subject)) if (step.order > untilOf(name)) added.get(name)?.push(step);
    });
    for (const [name, steps] of added) {
      const found = { steps: (known.get(name)?.steps ?? []).concat(steps), until: position };
      known.set(name, found);
      this.found.set(keyOf(name), found);
    }
    const byOrder = new Map<number, Step>();
    for (const found of known.values())
      await pacer.each(found?.steps ?? [], (step) => step.order <= position && byOrder.set(step.order, step));
    return [...byOrder.values()].sort((a, b) => a.order - b.order);
  }

  /** Nothing, if it is of another version or timeline, or was pruned meanwhile. */
  private async read(header: SnapshotHeader): Promise<Start | undefined> {
    const { ports, history } = this.term;
    const { position } = header;
    if (!(await history.replayer.restore(header, 1))) return undefined;
    const indexes = Array.from({ length: header.chunks }, (_, index) => index);
    const chunks = await pLimit(READS_AT_ONCE).map(indexes, (index) =>
      ports.store.snapshotChunk(position, index),
    );
    if (!chunks.every((chunk) => chunk !== undefined)) return undefined;
    this.starts.set(position, { position, chunks });
    return { position, chunks };
  }

  private async rowsOf(names: string[], { chunks }: Start, pacer: Pacer): Promise<Step[]> {
    const steps: Step[] = [];
    const [wanted, mayHold] = [new Set(names), chunkFilterFor(names)];
    for (const [index, chunk] of chunks.entries()) {
      for (const step of mayHold(chunk) ? stepsOfChunk(chunk, index) : [])
        if (namesOf(step.subject).some((name) => wanted.has(name))) steps.push(step);
      await pacer.pauseIfDue();
    }
    return steps;
  }

  private async eventsOf(names: string[], after: number, until: number, pacer: Pacer): Promise<Step[]> {
    const about = names.filter((name) => name !== CLUSTER);
    const filters = [about.length > 0 && { about }, about.length < names.length && { types: CLUSTER_EVENTS }];
    const steps: Step[] = [];
    for (const filter of filters.filter((it) => it !== false))
      for await (const entries of eventsBetween(this.term, filter, after, until))
        await pacer.each(entries, (entry) => steps.push(stepOfEvent(ledgerFormat.decode(entry))));
    return steps;
  }
}
