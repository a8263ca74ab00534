import { Outline, type OutlineChange } from '#domain/cluster';
import type { HistoryStore } from '../ports.js';
import type { Pacer } from '../pacer.js';
import { eachRow, readAll } from './parts.js';

export const OUTLINE = 'outline';

/** A number stands for so many events, of which the last made the changes that follow. */
type Row = OutlineChange | number;

/** The outline at the start of one section, and each change to it in that section. */
export class OutlineLog {
  private lastPosition: number;

  constructor(
    private readonly start: number,
    readonly rows: Row[],
  ) {
    this.lastPosition = start;
  }

  static async read(store: HistoryStore, start: number, end: number, pacer: Pacer): Promise<OutlineLog> {
    const rows: Row[] = [];
    const [chunks = []] = await readAll(store, [{ key: OUTLINE, position: end }]);
    await eachRow<Row>(chunks, pacer, (row) => rows.push(row));
    return new OutlineLog(start, rows);
  }

  add(position: number, change: OutlineChange): void {
    if (position > this.lastPosition) this.rows.push(position - this.lastPosition);
    this.rows.push(change);
    this.lastPosition = position;
  }

  async at(position: number, pacer: Pacer): Promise<Outline> {
    const outline = new Outline();
    await pacer.each(this.changesUpTo(position), (change) => outline.apply(change));
    return outline;
  }

  private *changesUpTo(position: number): Generator<OutlineChange> {
    let reached = this.start;
    for (const row of this.rows)
      if (typeof row !== 'number') yield row;
      else if ((reached += row) > position) return;
  }
}
