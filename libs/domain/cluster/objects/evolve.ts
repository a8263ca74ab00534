import { claimKey, sliceSource } from '../cluster.js';
import type { Evolvers } from '../evolver.js';

export const objectEvolvers: Evolvers<'project' | 'nodetype' | 'deviceclass' | 'slice' | 'claim' | 'object'> =
  {
    'project.applied': (cluster, { position, data: { object } }) =>
      cluster.shares.define(object.name, { ...object, position }),
    'nodetype.applied': (cluster, { data }) => cluster.nodeTypes.set(data.type.name, data.type),
    'deviceclass.applied': (cluster, { data }) =>
      cluster.deviceClasses.set(data.object.metadata.name, data.object),
    'slice.applied': (cluster, { position, data }) =>
      cluster.devices.publish(sliceSource(data.object.metadata.name), [data.object], position),
    'claim.applied': (cluster, { data }) =>
      cluster.claims.set(claimKey(data.project, data.name), data.devices),
    'object.deleted'(cluster, { position, data: { kind, name, project = '' } }) {
      if (kind === 'NodeType') cluster.nodeTypes.delete(name);
      else if (kind === 'Project') cluster.shares.define(name, undefined);
      else if (kind === 'DeviceClass') cluster.deviceClasses.delete(name);
      else if (kind === 'ResourceSlice') cluster.devices.publish(sliceSource(name), [], position);
      else cluster.claims.delete(claimKey(project, name));
    },
  };
