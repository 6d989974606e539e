# Wordings for rule-generated expressions, separated by "|". N is the object's name and L a landmark.
# Training uses the first list of each pair. The second is held out, to measure what new wording costs.
frame:
  - "{}|{}|{}|{}|{}|{}|{}|{}|find {}|locate {}|show me {}|where is {}|detect {}|select {}|please mark {}|point to {}|{} in the image|{} in this picture|in this scene, {}|draw a box around {}|which one is {}|I want {}|give me {}|identify {}|look for {}"
  - "can you spot {}|I am searching for {}|highlight {}|{} in the photo|pick out {}|find {}"
class:
  - the N|a N|the only N|the single N|the lone N|N
  - the one N|the sole N
position:
  left:
    - on the left|at the left|on the left side|in the left part|to the left|at the middle left|at center left|in the west|on the left-hand side|near the left edge
    - toward the left side|over on the left|in the western part
  right:
    - on the right|at the right|on the right side|in the right part|to the right|at the middle right|at center right|in the east|on the right-hand side|near the right edge
    - toward the right side|over on the right|in the eastern part
  top:
    - on the top|at the top|in the upper part|at the top center|in the upper middle|in the north|near the top|on the upper side|near the top edge
    - toward the top|up at the top|in the northern part
  bottom:
    - at the bottom|on the bottom|in the lower part|at the bottom center|in the lower middle|in the south|near the bottom|on the lower side|near the bottom edge
    - toward the bottom|down at the bottom|in the southern part
  middle:
    - in the middle|in the center|at the centre|in the central part|near the center|near the middle|in the centre
    - around the middle|in the central area
  upper left:
    - on the upper left|at the top left|in the upper left corner|in the top-left corner|in the upper left|in the northwest|on the top left|in the upper-left part
    - toward the top left|in the upper left area
  upper right:
    - on the upper right|at the top right|in the upper right corner|in the top-right corner|in the upper right|in the northeast|on the top right|in the upper-right part
    - toward the top right|in the upper right area
  lower left:
    - on the lower left|at the bottom left|in the lower left corner|in the bottom-left corner|in the lower left|in the southwest|on the bottom left|in the lower-left part
    - toward the bottom left|in the lower left area
  lower right:
    - on the lower right|at the bottom right|in the lower right corner|in the bottom-right corner|in the lower right|in the southeast|on the bottom right|in the lower-right part
    - toward the bottom right|in the lower right area
placed:
  - the N {}|the N {}|the N {}|a N {}|N {}|the N that is {}|the N located {}|a N is {}
  - the N situated {}|the N you see {}
extreme:
  left:
    - the leftmost N|the leftmost N|the left-most N|the N on the far left|the N farthest left|the N closest to the left edge|the westernmost N|the first N from the left|the N most to the left|the left N
    - the N furthest to the left|the N at the extreme left
  right:
    - the rightmost N|the rightmost N|the right-most N|the N on the far right|the N farthest right|the N closest to the right edge|the easternmost N|the first N from the right|the N most to the right|the right N
    - the N furthest to the right|the N at the extreme right
  top:
    - the topmost N|the topmost N|the uppermost N|the highest N|the N at the very top|the N farthest up|the N closest to the top edge|the northernmost N|the first N from the top|the top N|the upper N
    - the N furthest to the top|the N at the extreme top
  bottom:
    - the bottommost N|the bottom-most N|the lowermost N|the lowest N|the N at the very bottom|the N farthest down|the N closest to the bottom edge|the southernmost N|the first N from the bottom|the bottom N|the lower N
    - the N furthest to the bottom|the N at the extreme bottom
  middle:
    - the N closest to the center|the most central N|the N nearest the middle
    - the N lying nearest to the centre
  upper left:
    - the N closest to the upper left corner|the N nearest the top left|the top left N|the upper-left N
    - the N furthest to the upper left
  upper right:
    - the N closest to the upper right corner|the N nearest the top right|the top right N|the upper-right N
    - the N furthest to the upper right
  lower left:
    - the N closest to the lower left corner|the N nearest the bottom left|the bottom left N|the lower-left N
    - the N furthest to the lower left
  lower right:
    - the N closest to the lower right corner|the N nearest the bottom right|the bottom right N|the lower-right N
    - the N furthest to the lower right
size:
  largest:
    - the largest N|the biggest N|the large N|the big N|a large N|the huge N|the N with the largest area
    - the N of the greatest size|the N that is bigger than all others
  smallest:
    - the smallest N|the tiniest N|the small N|the little N|a small N|the tiny N|the N with the smallest area
    - the N of the least size|the N that is smaller than all others
relation:
  left: [to the left of L|on the left of L|left of L|west of L, on the left side of L]
  right: [to the right of L|on the right of L|right of L|east of L, on the right side of L]
  top: [above L|north of L|just above L, higher up than L]
  bottom: [below L|south of L|under L|beneath L, lower down than L]
  upper left: [on the upper left of L|above and to the left of L|northwest of L, to the top left of L]
  upper right: [on the upper right of L|above and to the right of L|northeast of L, to the top right of L]
  lower left: [on the lower left of L|below and to the left of L|southwest of L, to the bottom left of L]
  lower right: [on the lower right of L|below and to the right of L|southeast of L, to the bottom right of L]
  nearest: [nearest to L|closest to L|nearest L, at the least distance from L]
  larger: [larger than L|bigger than L|a little bigger than L, greater in size than L]
  smaller: [smaller than L|a little smaller than L, lesser in size than L]
