# A short run without seven classes, to measure "object", untrained labels and `teach` on things it never saw.
base: rs-dino-nano-teacher.yaml
output_dir: runs/rs-dino-nano-left-out
leave_out: [swimming pool, wind turbine, baseball diamond, storage tank, tennis court, ground track field, bridge]
sources: {tanks: null, turbines: null, pools: null, nwpu: {weight: 18}}
optimization: {steps: 3000}
cache_megabytes: 3000
model:
  cpu_bfloat16: true
  naming_model: google/siglip2-base-patch16-224
  naming_revision: 75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2
