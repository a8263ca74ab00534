import { z } from 'zod';
import * as contracts from '#contracts';

export type Schema = z.core.JSONSchema.JSONSchema;

/** Definitions with this suffix are what callers send; all others are what Berth sends. */
export const INPUT_SUFFIX = 'Input';

/** Parts that occur often enough to be written once, under a name. */
const SHARED: Record<string, z.ZodType> = {
  Resources: contracts.resources,
  Demand: contracts.demand,
  DeviceClaim: contracts.deviceClaim,
  DeviceClass: contracts.deviceClass,
  DeviceGrant: contracts.deviceGrant,
  ResourceSlice: contracts.resourceSlice,
  JobSpec: contracts.jobSpec,
  TaskCounts: contracts.taskCounts,
  Failure: contracts.failure,
  Results: contracts.results,
  Delivery: contracts.delivery,
  LiveAttempt: contracts.liveAttemptSummary,
  Drain: contracts.drain,
  Pause: contracts.pause,
  NodeType: contracts.nodeType,
  Cursor: contracts.cursor,
  LedgerEntry: contracts.ledgerEntry,
};
const SHARED_INPUTS = { DeviceClaim: contracts.deviceClaim, ResourceSlice: contracts.resourceSlice };

export const byteOperations = Object.entries<contracts.Operation>(contracts.clientByteOperations);

export const publicOperations = Object.entries({ ...contracts.commands, ...contracts.queries }) as [
  contracts.CommandName | contracts.QueryName,
  contracts.Operation,
][];

/** `job.submit` and `Input` give `JobSubmitInput`. */
export function definitionName(name: string, suffix: string): string {
  return name.replace(/(?:^|[.-])(.)/g, (_, letter: string) => letter.toUpperCase()) + suffix;
}

export function refTo(name: string): { $ref: string } {
  return { $ref: `schemas.json#/definitions/${name}` };
}

/** Draft 7 is what AsyncAPI reads by default, and the part of it used here means the same in OpenAPI 3.1. */
function convert(schema: z.ZodType, io: 'input' | 'output'): Schema {
  const { $schema, ...converted } = z.toJSONSchema(schema, {
    target: 'draft-7',
    io,
    unrepresentable: 'any',
    override: ({ jsonSchema }) => {
      // What Berth sends may gain fields.
      if (io === 'output' && jsonSchema.additionalProperties === false)
        delete jsonSchema.additionalProperties;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.format === 'date-time') delete jsonSchema.pattern;
    },
  });
  return converted;
}

function define(
  schemas: [string, z.ZodType][],
  shared: [string, z.ZodType][],
  io: 'input' | 'output',
): [string, Schema][] {
  const names = new Map(shared.map(([name, schema]) => [JSON.stringify(convert(schema, io)), name]));
  return [...schemas, ...shared].map(([name, schema]) => {
    const linked = JSON.stringify(convert(schema, io), (key, part: unknown) => {
      const known = key && typeof part === 'object' && names.get(JSON.stringify(part));
      return known ? { $ref: `#/definitions/${known}` } : part;
    });
    return [name, JSON.parse(linked) as Schema];
  });
}

export function definitions(): Record<string, Schema> {
  const named = (schemas: [string, z.ZodType][], suffix: string): [string, z.ZodType][] =>
    schemas.map(([name, schema]) => [definitionName(name, suffix), schema]);
  const { cloudEvent, errorBody, eventData, eventEnvelope, nodeView, scalingEventData } = contracts;
  const all = [...publicOperations, ...byteOperations];
  const inputs = named(
    all.map(([name, { input }]) => [name, input]),
    INPUT_SUFFIX,
  );
  const outputs = [
    ...named(
      all.map(([name, { result }]) => [name, result]),
      'Result',
    ),
    ...named(Object.entries({ ...eventData, ...scalingEventData }), 'Data'),
    ...Object.entries({
      CloudEvent: cloudEvent,
      LedgerEvent: eventEnvelope.extend({ data: z.unknown() }),
      NodeView: nodeView,
      Refusal: z.object({ ok: z.literal(false), error: errorBody }),
    }),
  ];
  return Object.fromEntries([
    ...define(inputs, named(Object.entries(SHARED_INPUTS), INPUT_SUFFIX), 'input'),
    ...define(outputs, Object.entries(SHARED), 'output'),
  ]);
}

/** The answer to an operation that was not refused. */
export function successOf(result: Schema): Schema {
  const position = { type: 'integer', description: 'How far the ledger was committed.' } as const;
  return {
    type: 'object',
    required: ['ok', 'position', 'result'],
    properties: { ok: { const: true }, position, result },
  };
}
