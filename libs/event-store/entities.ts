import { Column, Entity, Index, PrimaryColumn } from 'typeorm';

/** The one row that every append is fenced on. */
@Entity('ledger_head')
export class HeadRow {
  @PrimaryColumn('smallint') id!: number;
  @Column('bigint') epoch!: number;
  @Column('bigint') position!: number;
  @Column('text') hash!: string;
  @Column('text') holder!: string;
  @Column('timestamptz', { name: 'lease_until' }) leaseUntil!: Date;
}

/** `text` is not `jsonb`, which would rewrite what was hashed. */
@Entity('ledger_entries')
export class EntryRow {
  @PrimaryColumn('bigint') position!: number;
  @Column('text') hash!: string;
  @Column('text') text!: string;
}

@Entity('replies')
export class ReplyRow {
  @PrimaryColumn('text') key!: string;
  @Column('text') digest!: string;
  @Column('text') reply!: string;
  @Index('replies_by_age') @Column('bigint', { name: 'at_ms' }) atMs!: number;
}

@Entity('records')
@Index('records_by_key', ['kind', 'key', 'position'])
@Index('records_by_name', ['name', 'position'], { where: 'name IS NOT NULL' })
@Index('records_by_owner', ['owner', 'position'], { where: 'owner IS NOT NULL' })
@Index('records_by_group', ['group', 'position'], { where: 'group_name IS NOT NULL' })
export class RecordRow {
  @PrimaryColumn('text') kind!: string;
  @PrimaryColumn('bigint') position!: number;
  @Column('text') key!: string;
  @Column('text') project!: string;
  @Column('text') state!: string;
  @Column('text', { name: 'search_text' }) searchText!: string;
  @Column('text', { nullable: true }) body!: string | null;
  @Column('text', { nullable: true }) name!: string | null;
  @Column('text', { nullable: true }) owner!: string | null;
  @Column('text', { name: 'group_name', nullable: true }) group!: string | null;
}

@Entity('snapshots')
export class SnapshotRow {
  @PrimaryColumn('bigint') position!: number;
  @Column('text') hash!: string;
  @Column('integer') chunks!: number;
  /** Present for one that is kept for good. */
  @Column('text', { name: 'kept_format', nullable: true }) keptFormat!: string | null;
}

@Entity('snapshot_chunks')
export class SnapshotChunkRow {
  @PrimaryColumn('bigint') position!: number;
  @PrimaryColumn('integer') index!: number;
  /** Earlier releases stored the text as it is. */
  @Column('text', { nullable: true }) chunk!: string | null;
  @Column('bytea', { nullable: true }) compressed!: Buffer | null;
}

export const ENTITIES = [HeadRow, EntryRow, ReplyRow, RecordRow, SnapshotRow, SnapshotChunkRow];
