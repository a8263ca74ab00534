import { Column, Entity, Index, PrimaryColumn } from 'typeorm';

@Entity('log_chunks')
@Index('log_chunks_by_job', ['job', 'cursor'])
export class LogChunkRow {
  @PrimaryColumn('text') attempt!: string;
  @PrimaryColumn('integer') index!: number;
  @Column({ type: 'bigint', insert: false }) cursor!: number;
  @Column('text') job!: string;
  @Column('bigint') task!: number;
  @Column('bigint') number!: number;
  @Column('text') stream!: string;
  @Column('bytea') data!: Buffer;
}

/** Written last: it names the upload whose parts were all stored and found to match. */
@Entity('workdirs')
export class WorkdirRow {
  @PrimaryColumn('text') digest!: string;
  @Column('uuid', { unique: true }) upload!: string;
  @Column('integer') bytes!: number;
}

@Entity('workdir_parts')
export class WorkdirPartRow {
  @PrimaryColumn('uuid') upload!: string;
  /** The offset of its first byte. */
  @PrimaryColumn('integer') start!: number;
  @Column('bytea') data!: Buffer;
  @Column({ type: 'timestamptz', name: 'stored_at', insert: false }) storedAt!: Date;
}
